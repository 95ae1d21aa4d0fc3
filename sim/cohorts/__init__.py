"""Run the turns of many similar humans at once, on arrays with one element for each of them."""
