# An engine and a forwarder. Set the image, the brokers and Alertmanager's address; docs/deploy.md has the rest.
apiVersion: v1
kind: ConfigMap
metadata:
  name: driftline
data:
  config.toml: |
    state_dir = "/var/lib/driftline/state"

    [kafka]
    brokers = "kafka.example.org:9093"

    [kafka.properties]
    "security.protocol" = "sasl_ssl"
    "sasl.mechanism" = "SCRAM-SHA-512"
    "sasl.username" = { file = "/run/kafka/username" }
    "sasl.password" = { file = "/run/kafka/password" }

    [pipelines.tide]
---
apiVersion: v1
kind: Service
metadata:
  name: driftline
spec:
  clusterIP: None
  # An engine that is not ready must still be scraped.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: driftline, app.kubernetes.io/component: engine}
  ports:
    - {name: http, port: 9464}
---
apiVersion: v1
kind: Service
metadata:
  name: driftline-forwarder
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: driftline, app.kubernetes.io/component: forwarder}
  ports:
    - {name: http, port: 9465}
---
# The dashboard has no login, so only Prometheus's namespace gets in. `kubectl port-forward` is not affected.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: driftline
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: driftline}
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
---
# A pod that comes back with its name and its volume takes over at once.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: driftline
spec:
  serviceName: driftline
  # Each replica would make its own key and snapshots, and a standby is never ready, which stalls a rolling update.
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: driftline, app.kubernetes.io/component: engine}
  template:
    metadata:
      labels: {app.kubernetes.io/name: driftline, app.kubernetes.io/component: engine}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        # Otherwise each start would open the engine's key to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: engine
          image: registry.example.org/driftline:0.1.0
          args: [run, --config, /etc/driftline/config.toml, --listen, "0.0.0.0:9464", --workers, "2"]
          env:
            - {name: DRIFTLINE_DASHBOARD, value: shared}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/driftline}
            - {name: kafka, mountPath: /run/kafka}
            - {name: state, mountPath: /var/lib/driftline}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          projected:
            sources:
              - configMap: {name: driftline}
              - configMap: {name: driftline-keys}
        - {name: kafka, secret: {secretName: driftline-engine}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftline-forwarder
spec:
  replicas: 1
  # Two at once would send everything twice.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: driftline, app.kubernetes.io/component: forwarder}
  template:
    metadata:
      labels: {app.kubernetes.io/name: driftline, app.kubernetes.io/component: forwarder}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: forwarder
          image: registry.example.org/driftline:0.1.0
          args:
            - forward
            - --config=/etc/driftline/config.toml
            - --listen=0.0.0.0:9465
            - --alertmanager=http://alertmanager.monitoring:9093
          ports:
            - {name: http, containerPort: 9465}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/driftline}
            - {name: kafka, mountPath: /run/kafka}
      volumes:
        - {name: config, configMap: {name: driftline}}
        - {name: kafka, secret: {secretName: driftline-forwarder}}
