# Needs the repository variable REGISTRY. For a registry other than GitHub's, also REGISTRY_USER
# and the secret REGISTRY_PASSWORD.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  release:
    needs: ci
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
      id-token: write # for signing without a key
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.13"}
      - name: Build the wheel, and check the tag against it
        run: |
          make install
          test "$(.venv/bin/holdfast --version)" = "holdfast ${GITHUB_REF_NAME#v}"
          .venv/bin/python -m build --wheel
          echo "VERSION=${GITHUB_REF_NAME#v}" >> "$GITHUB_ENV"
          echo "IMAGE=${REGISTRY:?set the repository variable REGISTRY}/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ vars.REGISTRY_USER || github.actor }}
          password: ${{ secrets.REGISTRY_PASSWORD || github.token }}
      - id: image
        uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          tags: ${{ env.IMAGE }}:${{ env.VERSION }}
          push: true
          sbom: true
          provenance: mode=max
      - uses: sigstore/cosign-installer@v3
      - uses: azure/setup-helm@v4
      - name: Sign the image, and package the chart with its digest
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
        run: |
          cosign sign --yes --recursive "$IMAGE@$DIGEST"
          sed -i "/^annotations:/a\\  holdfast.dev/image: $IMAGE@$DIGEST" charts/holdfast/Chart.yaml
          helm package charts/holdfast --destination dist
          helm push "dist/holdfast-$VERSION.tgz" "oci://$IMAGE/charts"
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --generate-notes --verify-tag
