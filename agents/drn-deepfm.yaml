# DRN with deepfm as its advantage tower. docs/agents.md lists the settings.
type: drn
backbone: deepfm
