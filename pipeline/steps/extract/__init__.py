"""The extract step, which turns responses into Arrow rows and the tasks that they lead to."""
