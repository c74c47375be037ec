"""What turns reconcile functions into a running, observable, leader-elected process."""
