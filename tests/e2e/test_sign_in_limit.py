"""`serve --token` limits guesses by the address that they come from."""

import httpx

from tests.harness.serve import ServeSite


def test_a_guesser_is_cut_off_and_another_address_is_not(adopt, tmp_path):
    site = adopt(ServeSite(tmp_path / "skills", tmp_path / "serve.log", "--token=secret"))

    def status(client, token):
        headers = {"Authorization": f"Bearer {token}"}
        return client.get(f"{site.url}/v1/skills", headers=headers).status_code

    statuses = [status(site.http, "wrong") for _ in range(60)]
    assert (statuses[0], set(statuses)) == (401, {401, 429})
    assert any(status(site.http, guess) == 429 for guess in range(2000))
    with httpx.Client(transport=httpx.HTTPTransport(local_address="127.0.0.2")) as other:
        assert status(other, "secret") == 200
