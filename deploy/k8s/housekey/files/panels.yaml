# The dashboard, three to a row.
- title: Runs at work
  query: sum(housekey_runs_active{SCOPE})
- title: Runs waiting
  query: max(housekey_runs_waiting{SCOPE})
- title: Runs ended in the last hour
  query: sum by (state) (increase(housekey_runs_ended_total{SCOPE}[1h]))
- title: Spent in the last hour
  query: sum by (kind) (increase(housekey_model_dollars_total{SCOPE}[1h]))
  unit: currencyUSD
- title: Tokens in the last hour
  query: sum by (direction) (increase(housekey_model_tokens_total{SCOPE}[1h]))
- title: Calls that a budget refused in the last hour
  query: sum(increase(housekey_budget_refusals_total{SCOPE}[1h]))
- title: Approvals pending
  query: max(housekey_approvals_pending{SCOPE})
- title: Oldest approval
  query: max(housekey_approvals_oldest_seconds{SCOPE})
  unit: s
- title: Verdicts a second
  query: sum by (verdict) (rate(housekey_verdicts_total{SCOPE}[5m]))
- title: Problems in the policy's files
  query: max(housekey_policy_problems{SCOPE})
- title: Requests without a verdict in the last hour
  query: sum(increase(housekey_policy_faults_total{SCOPE}[1h]))
- title: Start of a sandbox, 95th percentile
  query: histogram_quantile(0.95, sum by (le) (rate(housekey_sandbox_start_seconds_bucket{SCOPE}[15m])))
  unit: s
