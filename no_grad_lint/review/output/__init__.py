"""This package renders a `ReviewResult`.

`formats.render_review` chooses the format, and builds all but the JSON, which is in `json_format`. The sentences that
several formats share are in `phrases`. A new part of the report needs a section in `formats._sections` and a key in
the JSON, and a message in `formats._located_messages` if it is to be shown at a line of a file.
"""
