"""Using the console without a browser."""

from bs4 import BeautifulSoup

PASSWORD = "correct horse battery"


def soup(response):
    return BeautifulSoup(response.text, "html.parser")


def words(response):
    return " ".join(soup(response).get_text(" ").split())


def post(client, address, **fields):
    """Send a form as its page would."""
    token = soup(client.get("/sign-in")).select_one("[name=csrf_token]")["value"]
    return client.post(address, data={"csrf_token": token, **fields}, follow_redirects=False)


def sign_in(client, name, password=PASSWORD, **fields):
    return post(client, "/sign-in", name=name, password=password, **fields)
