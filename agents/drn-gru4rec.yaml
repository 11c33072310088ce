# DRN with gru4rec as its advantage tower. docs/agents.md lists the settings.
type: drn
backbone: gru4rec
