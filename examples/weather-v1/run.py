import json
import os
import sys
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

query = urlencode({"city": json.load(sys.stdin)["city"]})
# WEATHER_KEY holds a placeholder. The proxy puts the real key in its place.
login = {"Authorization": f"Bearer {os.environ['WEATHER_KEY']}"}
try:
    with urlopen(Request(f"https://api.weather.example/v1/now?{query}", headers=login)) as reply:
        now = json.load(reply)
except HTTPError as error:
    if error.code != 404:
        raise
    print(json.dumps({"error": "E_NO_CITY", "message": "There is no weather for that city."}))
    sys.exit(1)
print(json.dumps({"celsius": now["temperature"]["celsius"], "sky": now["sky"]}))
