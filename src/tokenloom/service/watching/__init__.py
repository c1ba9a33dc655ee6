"""Watching traffic: metrics, drift and rollouts."""
