"""What behaviour tests share: places that run skills, and ways to build, call and wait for them."""
