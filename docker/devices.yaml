# What compose.yaml adds to the Spark worker for each DEVICE.
services:
  cpu:
    shm_size: 256m

  cuda:
    shm_size: 2g  # NCCL passes data between a machine's GPUs through it, and Docker's default is 64 MB
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: "${GPUS:-1}", capabilities: [gpu]}]
    environment:
      SPARK_WORKER_OPTS: >-
        -Dspark.worker.resource.gpu.amount=${GPUS:-1}
        -Dspark.worker.resource.gpu.discoveryScript=/opt/groupcheck/docker/find-gpus
