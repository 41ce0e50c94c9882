# Teaches Argo CD a Skill's health:
#   kubectl patch configmap argocd-cm -n argocd --patch-file deploy/argocd/health-check.yaml
data:
  resource.customizations.health.skill-operator.dev_Skill: |
    local waiting = {status = "Progressing", message = "Waiting for the controller"}
    if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
      return waiting
    end
    local conditions = {}
    for _, condition in ipairs(obj.status.conditions or {}) do
      if condition.status == "True" then
        conditions[condition.type] = condition.reason .. ": " .. condition.message
      end
    end
    if conditions.Stalled then
      return {status = "Degraded", message = conditions.Stalled}
    elseif conditions.Ready then
      return {status = "Healthy", message = conditions.Ready}
    end
    return {status = "Progressing", message = conditions.Reconciling or waiting.message}
