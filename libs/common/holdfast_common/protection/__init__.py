"""One declarative engine that protects objects while others refer to them."""
