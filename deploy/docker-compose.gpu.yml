# Gives the server a CUDA image and a GPU. Put it after docker-compose.yml or docker-compose.server.yml:
#   docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
services:
  server:
    extends: {file: services.yml, service: cuda}
