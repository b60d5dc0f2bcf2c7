# Prometheus rules for `pintop export`. Name this file under `rule_files` in prometheus.yml.
groups:
  - name: pintop
    rules:
      # An upper bound on use does not show that a limit is near. Dropping `bound` keeps one series
      # while a count changes between exact and bounded.
      - record: pintop:limit_used:ratio
        expr: |
          max without (bound) (pintop_limit_used{bound!="at-most"})
            / max without (bound) (pintop_limit_capacity{bound!="at-least"} > 0)

      - alert: PintopLimitNear
        expr: pintop:limit_used:ratio >= 0.9
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.limit }} is {{ $value | humanizePercentage }} used on {{ $labels.instance }}
            {{- with $labels.device }}, device {{ . }}{{ end }}{{ with $labels.job_id }}, job {{ . }}{{ end }}
          description: '`pintop ps` on the node shows who holds it, and `pintop help {{ $labels.limit }}` what to change.'

      # Jobs register much as they start, so both of the last two five-minute spans must point at the limit.
      # Programs fill their memory for minutes and then stop, so memory is not forecast.
      - alert: PintopLimitFullWithinAnHour
        expr: |
          pintop:limit_used:ratio{limit!~"host-oom|shm"} > 0.1
            and predict_linear(pintop:limit_used:ratio[5m], 3600) > 1
            and predict_linear(pintop:limit_used:ratio[5m] offset 5m, 3600) > 1
            and deriv(pintop:limit_used:ratio[5m]) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            At this rate {{ $labels.limit }} is full within the hour on {{ $labels.instance }}
            {{- with $labels.device }}, device {{ . }}{{ end }}{{ with $labels.job_id }}, job {{ . }}{{ end }}
          description: '`pintop top` on the node shows who is growing, and `pintop help {{ $labels.limit }}` what to change.'
