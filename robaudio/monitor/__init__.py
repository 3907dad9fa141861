"""See what the robot hears: a live page in the browser, and the same view of a recording.

`view` turns chunks into the messages that `page/` draws. `server` sends them over a socket, and
`report` writes them into a file. Only `server` needs the `monitor` extra.
"""
