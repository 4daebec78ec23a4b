project: shop

gateways:
  local:
    connection:
      type: duckdb
      database: "{{ env_var('SHOP_WAREHOUSE', 'warehouse.duckdb') }}"
default_gateway: local

model_defaults:
  dialect: duckdb
  start: 70 days ago

# `make demo` sets these variables. Without them the project runs and sends nothing.
{% if env_var('SHOP_SMTP_HOST', '') %}
notification_targets:
  - type: smtp
    host: "{{ env_var('SHOP_SMTP_HOST') }}"
    port: "{{ env_var('SHOP_SMTP_PORT') }}"
    tls: "{{ env_var('SHOP_SMTP_TLS', 'starttls') }}"
    sender: airflow@shop.example
    recipients: [data-platform@shop.example]
{% endif %}
{% if env_var('SHOP_SMTP_HOST', '') and env_var('SHOP_WEBHOOK_URL', '') %}
  - type: webhook
    url: "{{ env_var('SHOP_WEBHOOK_URL') }}"
    notify_on: [audit_failure, run_failure, apply_failure, run_end, apply_end]
{% endif %}
