"""Asks a page or a worker's port."""

import json
import re
from http.client import HTTPConnection

from support.processes import PATIENCE, until


def get(address, path):
    connection = HTTPConnection(address, timeout=PATIENCE)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def page_of(process):
    process.expect("the live page is at http")
    return re.search("the live page is at http://(.*)/", process.err)[1]


def view_when(page, condition):
    view = {}

    def holds():
        view.update(json.loads(get(page, "/view")[1]))
        return condition(view)

    until(holds, lambda: view)
    return view
