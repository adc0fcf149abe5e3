"""Human in the loop: tasks that wait for a person's answer, with no worker."""
