"""The models, a few related ones to a file. `recgym.zoo.registry` names them."""
