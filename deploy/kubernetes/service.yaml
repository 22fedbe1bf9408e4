apiVersion: v1
kind: Service
metadata:
  name: ctcd
spec:
  selector: {app.kubernetes.io/name: ctcd}
  ports:
    - {name: http, port: 8000, targetPort: http}
