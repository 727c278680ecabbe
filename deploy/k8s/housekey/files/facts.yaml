# The subjects, after housekey.v1., on which each service's NATS user may publish.
agent: [folder_restored, question_asked, run_ended, skill_proposed, space_changed]
authd: [budget_reached, connection_failed, connection_made, effect_unknown]
gateway: []
memory: [memory_changed, principle_proposed]
scheduler: [delivery_requested, routine_changed, routine_finished, routines_fired]
sentinel: [approval_referred, approval_requested, approval_settled, grant_revoked, policy_rejected, user_suspended]
