apiVersion: apps/v1
kind: Deployment
metadata:
  name: ctcd
spec:
  # No `replicas`: every apply would override the autoscaler.
  selector:
    matchLabels: {app.kubernetes.io/name: ctcd}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ctcd}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      enableServiceLinks: false # or the Service named ctcd would set CTCD_PORT=tcp://...
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45 # the preStop delay, the 30 s deadline, and the shutdown
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: ctcd}
      containers:
        - name: ctcd
          image: ctcd
          ports:
            - {name: http, containerPort: 8000}
          env:
            - {name: CTCD_LOG_FORMAT, value: json}
            - name: CTCD_API_KEY
              valueFrom:
                secretKeyRef: {name: ctcd, key: api-key, optional: true}
          resources:
            # The thread count follows the CPU limit; with none, it would follow the node.
            requests: {cpu: "2", memory: 1Gi}
            limits: {cpu: "2", memory: 3Gi}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            # SIGTERM closes the port immediately, but nodes keep routing to it for a few seconds.
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
