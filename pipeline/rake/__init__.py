"""An open-source ecosystem as a graph. It uses only the names that `pipeline` exports."""
