# What weather-v1 needs from the platform team. No skill can read the Secret.
apiVersion: skill-operator.dev/v1alpha1
kind: SkillPolicy
metadata:
  name: weather
spec:
  namespaces: [travel]
  skills: [weather-*]
  network:
    hosts: ["*.weather.example"]
  credentials:
    - {secret: weather, hosts: [api.weather.example]}
