//! What every role needs: home, token, telemetry, gRPC plumbing, shutdown.
