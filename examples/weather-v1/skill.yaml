name: weather-v1
version: 1.0.0
description: Gives the present temperature and sky in a city.
inputs:
  - {name: city, type: string, required: true, description: The city's name in English}
outputs:
  - {name: celsius, type: number}
  - {name: sky, type: string}
errors:
  - {code: E_NO_CITY, meaning: The service knows no such city, hint: Check the spelling}
examples:
  - input: {city: Oslo}
    mocks:
      - host: api.weather.example
        path: /v1/now
        query: {city: Oslo}
        json: {temperature: {celsius: -3.5}, sky: snow}
  - input: {city: Atlantis}
    error: E_NO_CITY
    mocks:
      - {host: api.weather.example, status: 404}
idempotent: true
permissions:
  network:
    - host: api.weather.example
      methods: [GET]
      paths: [/v1/*]
      credential: {secret: weather, key: token, env: WEATHER_KEY}
