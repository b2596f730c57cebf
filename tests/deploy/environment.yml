# The programs that the deployment tests run.
name: poold-deploy
channels:
  - conda-forge
dependencies:
  - docker-compose
  - etcd
  - kubernetes-client
  - kubernetes-helm
  - kubernetes-server
