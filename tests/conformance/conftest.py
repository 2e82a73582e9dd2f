from allbeads.testing.fixtures import host, rig, workplace

__all__ = ["host", "rig", "workplace"]
