"""The default method: small networks trained on synthetic fingers, a binary code and elastic matching."""
