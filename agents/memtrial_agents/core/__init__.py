"""What every kind of agent and model needs: settings, secrets, prices and HTTP."""
