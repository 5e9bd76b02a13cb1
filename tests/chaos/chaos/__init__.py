"""Runs real workers under faults, and holds what happened against the guarantees."""
