"""The cache, which may cost time but never an answer.

It keeps four kinds of entry in one store of JSON values (`store.py`):

    digests    of files, each with the size and times that the file had, so that it need not be read again
    scans      of files, for triage, by the digest of their content
    facts      of files, with the digest of everything that was read for them
    reports    of whole runs of `check`, with a journal of all that the run asked of the disk and of git

A `RunCache` (`run.py`) owns the first three for one run, and it alone changes the journal's state. A `ReportCache`
(`reports.py`) reads the finished journal. Every key includes a digest of the linter's own code, so a new kind of entry
needs no version and no migration.
"""
