apiVersion: v2
name: housekey
description: A self-hosted personal agent that works around the clock and never holds your keys.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
