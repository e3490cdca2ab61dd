# Set the image and the backend below, and make the Secret first:
#
#   kubectl create secret generic sluice --from-literal=redis-url=redis://:PASSWORD@HOST:6379
apiVersion: v1
kind: ConfigMap
metadata:
  name: sluice
data:
  Caddyfile: |
    {
    	persist_config off

    	# A pod gets requests for a while after SIGTERM, until balancers have dropped it.
    	shutdown_delay 10s
    	grace_period 15s

    	# Behind an Ingress or a balancer that proxies, name its addresses, or all clients
    	# share one limit. Anyone in a trusted range can claim to be any client.
    	# servers {
    	# 	trusted_proxies static 10.0.0.0/24
    	# 	trusted_proxies_strict
    	# }

    	rate_limit {
    		store {env.REDIS_URL}
    	}
    }

    :8080 {
    	rate_limit clients 100 1m
    	reverse_proxy app:80
    }

    # Probes and Prometheus have a port with no limit, which the Service leaves out. The
    # admin API stays on the pod's loopback. Probes ignore Redis, since a node limits without it.
    :9180 {
    	route {
    		respond /healthz 200
    		metrics /metrics
    		respond 404
    	}
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluice
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: sluice}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sluice}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9180"
    spec:
      # Longer than shutdown_delay and grace_period together, so that a pod exits before it is killed.
      terminationGracePeriodSeconds: 35
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: caddy
          image: example.com/sluice:1
          env:
            - name: REDIS_URL
              valueFrom:
                secretKeyRef: {name: sluice, key: redis-url}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9180}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The binary carries this capability, and Linux does not start it without.
            capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
          volumeMounts:
            - {name: caddyfile, mountPath: /etc/caddy, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: caddyfile
          configMap: {name: sluice}
        # Counts and bans are in Redis, so this may go with the pod. Certificates, and
        # zones with `store memory`, need storage that lasts.
        - name: data
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: sluice
spec:
  type: LoadBalancer
  # The default, Cluster, replaces the client's address with a node's.
  externalTrafficPolicy: Local
  selector: {app.kubernetes.io/name: sluice}
  ports:
    - {name: http, port: 80, targetPort: http}
