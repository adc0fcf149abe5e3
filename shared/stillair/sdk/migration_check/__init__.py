"""What a DAG file needs in order to run, for `stillair dags check`.

Imports are followed through the repository's modules, in functions too. Connections and variables are found
in reads at load, `*conn_id` of operators and notifiers, templates, and calls with a literal name. A need is
optional if the code has a default or catches the `ImportError`. A file that fails for want of a variable or
a connection is loaded again with made-up values, to find the rest, and still counts as failing.

The check cannot see the pools, queues and timeouts of a file that lacks a package, or that made-up values
do not get through. It cannot tell whether a function is called, so a shared module's needs are told of
every file that imports it. For a library other than a provider it gives the module's name, and not pip's.
"""
