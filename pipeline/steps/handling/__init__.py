"""The user's handlers: the page that they get, what they yield, and their deadlines."""
