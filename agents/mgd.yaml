# Multileave gradient descent: nine challengers share each slate with the incumbent.
extends: dbgd
challengers: 9
exploit: 0.1
