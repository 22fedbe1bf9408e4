apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ctcd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: ctcd}
