apiVersion: v2
name: myelin
description: A coding agent as a durable network service
type: application
version: 0.1.0
appVersion: 0.1.0
# The first release whose pods can sleep before they stop without running a program.
kubeVersion: ">=1.30.0-0"
keywords: [agent, llm, grpc]
