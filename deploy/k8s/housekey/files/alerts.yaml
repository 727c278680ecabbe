groups:
  - name: housekey
    rules:
      - alert: HousekeyServiceDown
        expr: (count(count by (container) (up{SCOPE} == 1)) or vector(0)) < 6
        for: 5m
        labels: {severity: critical}
        annotations: {summary: One of the six services has no replica that answers.}
      - alert: HousekeyPolicyBroken
        expr: max(housekey_policy_problems{SCOPE}) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "A policy file has a problem, which `housekey policy check` names."}
      - alert: HousekeyPolicyFaults
        expr: sum(increase(housekey_policy_faults_total{SCOPE}[10m])) > 0
        labels: {severity: critical}
        annotations: {summary: Requests are denied because OPA gives no verdict.}
      - alert: HousekeyBusDown
        expr: min(housekey_bus_connected{SCOPE}) == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "A service cannot use NATS, so its routines and notices wait."}
      - alert: HousekeySpendingHigh
        expr: sum(increase(housekey_model_dollars_total{SCOPE}[1h])) > DOLLARS
        labels: {severity: warning}
        annotations: {summary: "Models cost more than $DOLLARS in an hour. `housekey cost --all-users` says whose runs."}
      - alert: HousekeyApprovalsPilingUp
        expr: max(housekey_approvals_pending{SCOPE}) > 20 + 3 * max(avg_over_time(housekey_approvals_pending{SCOPE}[1d]))
        for: 30m
        labels: {severity: warning}
        annotations: {summary: Far more approvals wait than usual. Notices may not be arriving.}
      - alert: HousekeyRunsWaiting
        expr: max(housekey_runs_waiting{SCOPE}) > 10
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Runs are queuing. Add agent replicas, or raise sandbox.concurrent_runs."}
      - alert: HousekeyRunsFailing
        expr: >-
          sum(increase(housekey_runs_ended_total{SCOPE,state="failed",kind!="exec"}[30m]))
          > 5 + 0.2 * sum(increase(housekey_runs_ended_total{SCOPE,kind!="exec"}[30m]))
        labels: {severity: warning}
        annotations: {summary: More than a fifth of the runs fail.}
