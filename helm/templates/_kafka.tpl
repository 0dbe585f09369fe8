{{/* The variables that connect to Kafka. Takes a role's `kafka` values. */}}
{{- define "podwire.kafkaEnv" -}}
{{- $files := "/etc/podwire/kafka" }}
{{- $tls := or .tls.enabled .tls.ca.secret .tls.client.secret }}
{{- $plain := dict }}
{{- $secret := dict }}
{{- with .sasl }}
  {{- if .mechanism }}
    {{- $user := required "kafka.sasl.mechanism needs kafka.sasl.username" .username }}
    {{- $_ := required "kafka.sasl.mechanism needs kafka.sasl.password.secret" .password.secret }}
    {{- $_ := set $plain "SECURITY_PROTOCOL" (empty $tls | ternary "SASL_PLAINTEXT" "SASL_SSL") }}
    {{- $_ := set $plain "SASL_MECHANISM" .mechanism }}
    {{- if eq .mechanism "OAUTHBEARER" }}
      {{- $_ := set $plain "SASL_OAUTHBEARER_METHOD" "oidc" }}
      {{- $_ := set $plain "SASL_OAUTHBEARER_CLIENT_ID" $user }}
      {{- $_ := set $plain "SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL" (required "OAUTHBEARER needs kafka.sasl.tokenEndpoint" .tokenEndpoint) }}
      {{- $_ := set $secret "SASL_OAUTHBEARER_CLIENT_SECRET" .password }}
    {{- else }}
      {{- $_ := set $plain "SASL_USERNAME" $user }}
      {{- $_ := set $secret "SASL_PASSWORD" .password }}
    {{- end }}
  {{- else if or .username .password.secret }}
    {{- fail "kafka.sasl has a user, but no mechanism: set kafka.sasl.mechanism" }}
  {{- else if $tls }}
    {{- $_ := set $plain "SECURITY_PROTOCOL" "SSL" }}
  {{- end }}
{{- end }}
{{- if .tls.ca.secret }}
  {{- $_ := set $plain "SSL_CA_LOCATION" (print $files "/ca.crt") }}
{{- end }}
{{- if .tls.client.secret }}
  {{- $_ := set $plain "SSL_CERTIFICATE_LOCATION" (print $files "/client.crt") }}
  {{- $_ := set $plain "SSL_KEY_LOCATION" (print $files "/client.key") }}
{{- end }}
{{- with .brokers }}
- {name: PODWIRE_BROKERS, value: {{ quote . }}}
{{- end }}
{{- if .properties.secret }}
- {name: PODWIRE_PROPERTIES_FILE, value: {{ $files }}/kafka.properties}
{{- end }}
{{- range $name, $value := $plain }}
- {name: PODWIRE_KAFKA_{{ $name }}, value: {{ quote $value }}}
{{- end }}
{{- range $name, $source := $secret }}
- name: PODWIRE_KAFKA_{{ $name }}
  valueFrom:
    secretKeyRef: {name: {{ quote $source.secret }}, key: {{ quote $source.key }}}
{{- end }}
{{- end }}

{{/* The sources of the volume at /etc/podwire/kafka. Takes a role's `kafka` values. */}}
{{- define "podwire.kafkaFiles" -}}
{{- with .tls.ca }}{{ if .secret }}
- secret:
    name: {{ quote .secret }}
    items: [{key: {{ quote .key }}, path: ca.crt}]
{{- end }}{{ end }}
{{- with .tls.client }}{{ if .secret }}
- secret:
    name: {{ quote .secret }}
    items:
      - {key: {{ quote .certificateKey }}, path: client.crt}
      - {key: {{ quote .privateKeyKey }}, path: client.key}
{{- end }}{{ end }}
{{- with .properties }}{{ if .secret }}
- secret:
    name: {{ quote .secret }}
    items: [{key: {{ quote .key }}, path: kafka.properties}]
{{- end }}{{ end }}
{{- end }}
