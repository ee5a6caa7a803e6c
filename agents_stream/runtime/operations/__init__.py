"""What commands do to a flow's topics from outside its workers."""
