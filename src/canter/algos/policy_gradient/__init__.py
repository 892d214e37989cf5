"""Policy-gradient methods, on the newest rollout or on replayed sequences."""
