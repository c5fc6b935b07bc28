# Gives a site a CUDA image and a GPU:
#   docker compose -f docker-compose.site.yml -f docker-compose.site.gpu.yml up
services:
  site:
    extends: {file: services.yml, service: cuda}
