"""Running a build as tasks that can be resumed, on threads or on a cluster."""
