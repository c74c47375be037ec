# Each service's Prometheus job must be named holdfast-<service>.
# The runbook is docs/guides/alerts.md.
groups:
  - name: holdfast
    rules:
      # The last clause spares a running service that takes no Lease.
      - alert: HoldfastNoLeader
        expr: |
          group by (namespace, job) (up{job=~"holdfast-.+"})
          unless on (namespace, job) leader_election_master_status{job=~"holdfast-.+"} == 1
          unless on (namespace, job) (
            up{job=~"holdfast-.+"} == 1
            unless on (namespace, job, instance) leader_election_master_status{job=~"holdfast-.+"}
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no leader, so it does nothing."
      - alert: HoldfastIterationFailing
        expr: max by (namespace, job) (holdfast_iteration_failing{job=~"holdfast-.+"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} cannot do all its work. /healthz/iteration says why."
      - alert: HoldfastRuleNotReady
        expr: max by (namespace, job) (holdfast_protection_rules{job=~"holdfast-.+",ready="false"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A ProtectionRule does not work. kubectl get protectionrules says why."
      - alert: HoldfastWatchStalled
        expr: |
          time() - min by (namespace, job, resource) (
            holdfast_watch_last_contact_timestamp_seconds{job=~"holdfast-.+"}
          ) > 300
          or sum by (namespace, job, resource) (
            increase(holdfast_watch_failures_total{job=~"holdfast-.+",reason="stalled"}[15m])
          ) > 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}'s watch of {{ $labels.resource }} is silent or keeps stalling."
      - alert: HoldfastErrorRateHigh
        expr: |
          sum by (namespace, job, controller) (
            rate(controller_runtime_reconcile_errors_total{job=~"holdfast-.+"}[15m])
          ) / sum by (namespace, job, controller) (
            rate(controller_runtime_reconcile_total{job=~"holdfast-.+"}[15m])
          ) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.job }}'s reconciles fail."
      - alert: HoldfastDeletionBlocked
        expr: max by (namespace, job, rule) (holdfast_longest_blocked_seconds{job=~"holdfast-.+"}) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The rule {{ $labels.rule }} has held a deletion for {{ $value | humanizeDuration }}."
      # These name each Component. With metricsByName off, their second half counts them.
      - alert: HoldfastComponentDeletionBlocked
        expr: |
          max by (namespace, job, exported_namespace, name) (holdfast_component_state{job=~"holdfast-.+",state=~"Deleting|DeletionPending"})
          or on (namespace, job) max by (namespace, job) (holdfast_component_longest_deletion_seconds{job=~"holdfast-.+"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ if $labels.name }}Component {{ $labels.exported_namespace }}/{{ $labels.name }} has been deleting for an hour.
            {{- else }}A deployed Component's deletion has taken {{ $value | humanizeDuration }}.{{ end }}
      - alert: HoldfastComponentTimedOut
        expr: |
          max by (namespace, job, exported_namespace, name) (holdfast_component_state{job=~"holdfast-.+",reason="Timeout"})
          or on (namespace, job) max by (namespace, job) (holdfast_components_timed_out{job=~"holdfast-.+"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ if $labels.name }}Component {{ $labels.exported_namespace }}/{{ $labels.name }} did not become ready within its timeout.
            {{- else }}{{ $value }} deployed Components did not become ready within their timeout.{{ end }}
      - alert: HoldfastComponentFailed
        expr: |
          max by (namespace, job, exported_namespace, name) (holdfast_component_state{job=~"holdfast-.+",reason=~"Error|Failed"})
          or on (namespace, job) max by (namespace, job) (holdfast_components_failed{job=~"holdfast-.+"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ if $labels.name }}Component {{ $labels.exported_namespace }}/{{ $labels.name }} cannot be deployed, or has an object that has failed.
            {{- else }}{{ $value }} deployed Components cannot be deployed, or have an object that has failed.{{ end }}
      - alert: HoldfastComponentRolledBack
        expr: |
          max by (namespace, job, exported_namespace, name) (holdfast_component_state{job=~"holdfast-.+",rollback="failure"})
          or on (namespace, job) max by (namespace, job) (holdfast_components_rolled_back{job=~"holdfast-.+",trigger="failure"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ if $labels.name }}Component {{ $labels.exported_namespace }}/{{ $labels.name }} was rolled back, since its latest revision has failed.
            {{- else }}{{ $value }} deployed Components were rolled back, since their latest revision has failed.{{ end }}
      - alert: HoldfastRollbackFailed
        expr: |
          max by (namespace, job, exported_namespace, name) (holdfast_component_state{job=~"holdfast-.+",rollback="failed"})
          or on (namespace, job) max by (namespace, job) (holdfast_components_rollback_failed{job=~"holdfast-.+"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ if $labels.name }}Component {{ $labels.exported_namespace }}/{{ $labels.name }} could not be rolled back.
            {{- else }}{{ $value }} deployed Components could not be rolled back.{{ end }}
      - alert: HoldfastRollbackHeld
        expr: |
          max by (namespace, job, exported_namespace, name) (holdfast_component_state{job=~"holdfast-.+",rollback="annotation"})
          or on (namespace, job) max by (namespace, job) (holdfast_components_rolled_back{job=~"holdfast-.+",trigger="annotation"}) > 0
        for: 24h
        labels: {severity: info}
        annotations:
          summary: >-
            {{ if $labels.name }}Component {{ $labels.exported_namespace }}/{{ $labels.name }} is held at an earlier revision, and takes no updates.
            {{- else }}{{ $value }} deployed Components are held at an earlier revision, and take no updates.{{ end }}
      - alert: HoldfastApprovalPending
        expr: |
          max by (namespace, job, exported_namespace, name) (holdfast_component_state{job=~"holdfast-.+",approval="awaited"})
          or on (namespace, job) max by (namespace, job) (holdfast_components_awaiting_approval{job=~"holdfast-.+"}) > 0
        for: 24h
        labels: {severity: info}
        annotations:
          summary: >-
            {{ if $labels.name }}Component {{ $labels.exported_namespace }}/{{ $labels.name }} has a revision that awaits approval.
            {{- else }}{{ $value }} deployed Components have a revision that awaits approval.{{ end }}
      - alert: HoldfastSetHalted
        expr: |
          max by (namespace, job, exported_namespace, name) (holdfast_component_set_state{job=~"holdfast-.+",state="Error"})
          or on (namespace, job) max by (namespace, job) (holdfast_component_sets{job=~"holdfast-.+",state="Error"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ if $labels.name }}ComponentSet {{ $labels.exported_namespace }}/{{ $labels.name }} has halted, was rolled back, or cannot make its members.
            {{- else }}{{ $value }} ComponentSets have halted, were rolled back, or cannot make their members.{{ end }}
      - alert: HoldfastNotifierFailing
        expr: max by (namespace, job) (holdfast_notifiers{job=~"holdfast-.+",ready="false"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Notifiers cannot deliver. kubectl get notifiers -A says why."
      - alert: HoldfastBinMissedDeletions
        expr: sum by (namespace, job) (increase(holdfast_bin_gaps_total{job=~"holdfast-.+",reason="Missed"}[1h])) > 0
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "The recycle bin may have missed deletions. holdfast deleted says which and when."
      - alert: HoldfastBinFull
        expr: sum by (namespace, job) (increase(holdfast_bin_gaps_total{job=~"holdfast-.+",reason="Evicted"}[1h])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The recycle bin is full, and drops records before their time."
