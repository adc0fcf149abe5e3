"""`make docs`: write the blocks of the manual that come from the code. It is no part of the wheel.

A page asks for a block with the lines `<!-- generated: NAME -->` and `<!-- end generated -->`. Each module in
`subjects/` has `BLOCKS`, a dict from such names to functions that return Markdown.
"""
