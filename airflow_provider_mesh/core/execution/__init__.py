"""Carries out a plan: builds, audits and promotes."""
