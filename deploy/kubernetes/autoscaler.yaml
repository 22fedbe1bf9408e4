apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: ctcd
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: ctcd}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 65}
