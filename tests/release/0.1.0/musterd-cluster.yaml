auth: none
mode: online
log_format: text
policies: [{name: thrift, max_slowdown: 2, recruit: all}]
cluster:
  etcd: [https://127.0.0.1:2379]
  name: prod
  node: a
  link: 127.0.0.1:7422
  election_ttl: 3s
  etcd_tls: {ca: tls.crt, certificate: tls.crt, key: tls.key}
  etcd_user: muster
  etcd_password: password
  compact: false
