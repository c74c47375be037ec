# As docker-compose.yml uses it. The alerts rely on jobs named holdfast-<service>.
global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files: [/etc/prometheus/alerts.yaml]
scrape_configs:
  - job_name: holdfast-component-gc
    static_configs: [{targets: ["component-gc:8080"]}]
  - job_name: holdfast-registry-protection
    static_configs: [{targets: ["registry-protection:8080"]}]
  - job_name: holdfast-crdwatch
    static_configs: [{targets: ["crdwatch:8080"]}]
  - job_name: holdfast-component-reconciler
    static_configs: [{targets: ["component-reconciler:8080"]}]
  - job_name: holdfast-recycle-bin
    static_configs: [{targets: ["recycle-bin:8080"]}]
  - job_name: holdfast-notifier
    static_configs: [{targets: ["notifier:8080"]}]
